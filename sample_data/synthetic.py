"""Writes the synthetic files of this folder. They describe no real policy or person."""

from pathlib import Path

import numpy as np
import pandas as pd


def policies(rows: int = 10_000) -> pd.DataFrame:
    """Claims depend on the driver's age, the area and the car's body and value. They do not depend on its colour."""
    rng = np.random.default_rng(0)
    age = (18 + 67 * rng.beta(1.6, 2.4, rows)).astype(int)
    area = rng.choice(["rural", "town", "suburb", "city"], rows, p=[0.2, 0.3, 0.3, 0.2])
    body = rng.choice(["hatchback", "saloon", "estate", "coupe", "van"], rows, p=[0.35, 0.25, 0.2, 0.1, 0.1])
    value = rng.lognormal(9.5, 0.5, rows).round(-2).astype(int)
    exposure = np.minimum(rng.uniform(0.05, 2, rows), 1).round(2)
    rate = 0.17 * np.interp(age, [18, 30, 60, 85], [2.6, 1, 0.8, 1.1]) * (value / 13_000) ** 0.4
    rate *= np.select([area == "rural", area == "city"], [0.65, 1.5], 1) * np.where(body == "coupe", 1.6, 1)
    claims = rng.poisson(rate * exposure)
    return pd.DataFrame(
        {
            "policy": 10_000 + rng.geometric(0.7, rows).cumsum(),
            "driver_age": age,
            "area": area,
            "body": body,
            "value": value,
            "colour": rng.choice(["red", "blue", "grey"], rows),
            "exposure": exposure,
            "claims": claims,
            "cost": rng.gamma(2 * claims, 900).round().astype(int),
        }
    )


def credit(rows: int = 4_000) -> pd.DataFrame:
    """Default does not depend on sex or age, but income and years in the job differ with them."""
    rng = np.random.default_rng(0)
    sex, age = rng.choice(["female", "male"], rows), (19 + 52 * rng.beta(1.7, 2.8, rows)).astype(int)
    income = rng.lognormal(10.3 + 0.15 * (sex == "male"), 0.4).round(-2)
    years = ((age - 18) * rng.beta(1, 3, rows)).astype(int)
    debt, late = (100 * rng.beta(2, 5, rows)).astype(int), rng.poisson(0.45, rows)
    home = rng.choice(["owns", "rents", "with parents"], rows, p=[0.45, 0.4, 0.15])
    withheld = rng.random(rows) < 0.07
    log_odds = -2.2 - 1.3 * np.log(income / 30_000) - 0.13 * np.minimum(years, 10) + 0.045 * np.maximum(debt - 25, 0)
    log_odds += 0.8 * np.minimum(late, 3) + 0.6 * (home != "owns") + 0.8 * withheld
    return pd.DataFrame(
        {
            "application": 5_001 + np.arange(rows),
            "sex": sex,
            "age": age,
            "income": pd.Series(income).mask(withheld).astype("Int64"),
            "years_in_job": years,
            "debt_percent": debt,
            "late_payments": late,
            "home": home,
            "outcome": np.where(rng.logistic(size=rows) < log_odds, "bad", "good"),
        }
    )


if __name__ == "__main__":
    here = Path(__file__).parent
    policies().to_csv(here / "policies.csv", index=False)
    loans = credit()
    loans[:3_000].to_csv(here / "credit.csv", index=False)
    loans[3_000:].to_csv(here / "credit-later.csv", index=False)
