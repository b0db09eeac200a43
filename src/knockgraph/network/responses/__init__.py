"""How the variables respond to an intervention, according to each kind of model."""
