# Times one R fit for benchmarks/quantile.py: Rscript quantile.R FILE ROWS COLUMNS METHOD SECONDS QUANTILE...
# FILE holds the columns of X and then y, as doubles. Each line printed is the seconds, then the coefficients.
# A fit that fails, or is stopped after SECONDS, has coefficients of NaN.
arguments <- commandArgs(trailingOnly = TRUE)
rows <- as.integer(arguments[2])
columns <- as.integer(arguments[3])
method <- arguments[4]
limit <- as.numeric(arguments[5])
package <- if (method == "pfn") "quantreg" else "conquer"
if (!requireNamespace(package, quietly = TRUE)) quit(status = 9)

input <- file(arguments[1], "rb")
X <- matrix(readBin(input, "double", rows * columns), rows)
y <- readBin(input, "double", rows)
close(input)
with_ones <- cbind(1, X)

fit <- function(quantile) {
  setTimeLimit(elapsed = limit)
  on.exit(setTimeLimit())
  if (method == "pfn") quantreg::rq.fit.pfn(with_ones, y, tau = quantile)$coefficients
  else conquer::conquer(X, y, tau = quantile)$coeff
}

set.seed(0)
for (quantile in as.numeric(arguments[-(1:5)])) {
  times <- c()
  while (length(times) < 5 && sum(times) < 1) {
    start <- Sys.time()
    coefficients <- tryCatch(suppressWarnings(fit(quantile)), error = function(e) rep(NaN, columns + 1))
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  cat(sprintf("%.17g", c(min(times), coefficients)), "\n")
}
