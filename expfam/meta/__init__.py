"""Meta-learning as hierarchical Bayes: learn from many tasks where to start on a new one."""

from expfam.meta.objectives import adapt, learn_prior, maml_loss, predictive_loss
from expfam.meta.tasks import Tasks, stack
from expfam.meta.training import Trained, train

__all__ = ["Tasks", "Trained", "adapt", "learn_prior", "maml_loss", "predictive_loss", "stack", "train"]
