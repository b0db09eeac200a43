"""Graph algebra, designs and likelihoods.

Three words recur here and in ``inference``:

- a *cell* is one setting of the prior's parameters ρ, a and e, on the grid that is averaged over;
- the *share* is the pathway's part of the variance, τ / (τ + noise), searched on its logit;
- the *dependence* among samples is that of random intercepts, groups and correlated residuals. It
  is estimated once, and then held while the cells are compared.
"""
