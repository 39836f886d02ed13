"""scikit-learn's surface: check the input, build a model, call `fit`, expose the result."""
