"""The seven methods of the DACMVA paper, and the baselines that share their survival network."""
