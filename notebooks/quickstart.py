"""A first tour, on two data sets that statsmodels ships: fit, update in batch, predict, and compare models."""

import numpy as np
from statsmodels.datasets import cancer, strikes

import expfam as ef


def strike_durations():
    days = strikes.load_pandas().data.duration
    print(f"Durations of {len(days)} US manufacturing strikes (Bureau of Labor Statistics; Kennan, 1985)\n")
    print("Maximum likelihood:", ef.Exponential.fit(days), "and", ef.Gamma.fit(days))

    model = ef.Conjugate(ef.Exponential, ef.Gamma(1.0, 30.0)).update(days)
    print("Posterior of the rate at which strikes end:", model.posterior)
    upcoming = model.predictive()
    low, high = upcoming.interval(0.9)
    print(f"The next strike: median {upcoming.median():.0f} days, 90% between {low:.0f} and {high:.0f}.")
    print(f"Chance that it outlasts 100 days: {upcoming.survival(100.0):.1%}.\n")

    # A Gamma of unknown shape has no named conjugate prior. The engine normalises its own.
    shaped = ef.Conjugate(ef.Gamma, ef.NaturalPrior.around(ef.Gamma(1.0, 1 / 30), nu=1.0)).update(days)
    print("Does the evidence ask for a shape parameter?")
    print(ef.compare({"exponential": model, "gamma": shaped}), end="\n\n")


def cancer_rates():
    counties = cancer.load_pandas().data
    cases, people = counties.cancer, counties.population
    print(f"Breast cancer in {len(counties)} counties (Rice, Mathematical Statistics and Data Analysis)\n")
    print(f"Pooled rate: {1000 * ef.Poisson.fit(cases, exposure=people).rate:.2f} per 1,000.")

    start = ef.Conjugate(ef.Poisson, ef.Gamma(20.0, 6000.0))
    separate = start.observe(cases, exposure=people)  # one model for each county, in one call
    rate, (low, high) = separate.posterior.mean(), separate.posterior.interval(0.95)
    print("\npopulation   cases   raw rate   posterior mean and 95% interval, per 1,000")
    for i in np.linspace(0, len(counties) - 1, 5).astype(int):
        raw = 1000 * cases[i] / people[i]
        estimate = f"{1000 * rate[i]:.2f}  ({1000 * low[i]:.2f} to {1000 * high[i]:.2f})"
        print(f"{people[i]:10.0f} {cases[i]:7.0f} {raw:10.2f}   {estimate}")

    factor = separate.log_evidence().sum() - separate.pool().log_evidence()
    verdict = "differ" if factor > 0 else "share one rate"
    print(f"\nLog Bayes factor of a rate for each county against one for all: {factor:.1f}. The counties {verdict}.")


if __name__ == "__main__":
    strike_durations()
    cancer_rates()
