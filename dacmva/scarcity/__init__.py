"""The label-scarcity benchmark: what are unlabelled rows worth?"""
