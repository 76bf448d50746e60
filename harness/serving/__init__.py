"""Lists to show: from a model that is fitted on the whole log, or from another system's scores."""
