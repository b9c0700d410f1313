"""The inputs that a model can stream, one package for each kind. `base.py` has what each must offer."""
