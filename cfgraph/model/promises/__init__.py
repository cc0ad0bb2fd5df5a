"""One check of a model's promises, which `audit`, `monitor`, `update` and `report` all read.

    split → cases, served as a request would be → observations → findings with a verdict

A new kind of check is a method that yields `Observation`, and a line in `observe` of `ratings.py`
or `lists.py`. It may import `model.engine` and all before it.
"""
