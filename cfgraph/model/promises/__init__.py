"""One check of a model's promises, which `audit`, `monitor`, `update` and `report` all read.

    split → cases, served as a request would be → observations → findings with a verdict

Start at `checking.py`. A new kind of check is a function that yields `Observation`, and a line in
the table `CHECKS` of `ratings.py` or `lists.py`. It may import `model.engine` and all before it.
"""
