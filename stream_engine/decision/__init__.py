"""From the models' opinions to one signal."""
