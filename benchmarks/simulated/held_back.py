"""A population for a single last run. Whoever works on the tuning should neither read nor run it before."""

from benchmarks.simulated.people import Population, either, gamma, lognormal, weibull

HELD_BACK = Population(
    hover=either(0.65, weibull(0.3, 2.2), gamma(1.3, 2)),
    stray_hover=either(0.7, gamma(0.05, 2), lognormal(0.35, 0.6)),
    strays=3.8,
    strays_land="popular",
    round_trip=either(0.6, lognormal(0.035, 0.4), lognormal(0.24, 0.4)),
    phones=0.55,
    followers=0.68,
    rests=0.55,
    foreseen=0.2,
    foreseen_by=weibull(0.6, 1.2),
    press=gamma(0.135, 9),
    clicks_on=0.54,
    site_seed=4817,
)
