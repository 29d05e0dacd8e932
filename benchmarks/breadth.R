# Times quantreg's rq for benchmarks/breadth.py: Rscript breadth.R FILE QUANTILE SECONDS COLUMN...
# FILE holds the columns as doubles. Those named t... are labels, w is a weight and g a group.
# Prints the best time of any method, or Inf if none ends within SECONDS.
if (!requireNamespace("quantreg", quietly = TRUE)) quit(status = 9)
arguments <- commandArgs(trailingOnly = TRUE)
quantile <- as.numeric(arguments[2])
limit <- as.numeric(arguments[3])
columns <- arguments[-(1:3)]

values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
table <- as.data.frame(matrix(values, ncol = length(columns), dimnames = list(NULL, columns)))
for (name in grep("^t", columns, value = TRUE)) table[[name]] <- factor(table[[name]])
parts <- if (is.null(table$g)) list(table) else split(table, table$g)
formula <- reformulate(setdiff(columns, c("y", "w", "g")), "y")

fit <- function(part, method) {
  suppressWarnings(do.call(quantreg::rq, list(formula, quantile, quote(part), weights = part$w, method = method)))
}

best_time <- function(method) {
  times <- c()
  while (length(times) < 5 && sum(times) < 0.3) {
    start <- Sys.time()
    for (part in parts) fit(part, method)
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  min(times)
}

best <- Inf
for (method in c("pfn", "sfn", "fn", "br")) {
  # Fortran cannot be interrupted, so each method runs in a process that can be stopped.
  job <- parallel::mcparallel(best_time(method), silent = TRUE)
  time <- parallel::mccollect(job, wait = FALSE, timeout = min(limit, best) + 0.5)[[1]]
  if (is.null(time)) tools::pskill(job$pid, tools::SIGKILL)
  if (is.numeric(time)) best <- min(best, time)
}
cat(best, "\n")
