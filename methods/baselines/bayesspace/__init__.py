"""BayesSpace (Zhao et al. 2021): a t mixture of principal components with a Potts prior, sampled by MCMC."""
