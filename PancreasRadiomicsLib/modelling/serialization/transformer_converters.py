"""The converters of imputers, scalers and projections. Importing this module registers them."""

from typing import Any

import numpy as np
import pandas as pd

from .converters import (
    Steps,
    convert_transformers,
    flatten_pipeline,
    make_affine,
    make_concatenation,
    make_function,
    make_scaling,
    make_selection,
    make_unsupported_error,
    register_transformer,
)


@register_transformer("SimpleImputer")
def _convert_imputer(imputer: Any) -> Steps:
    if not (isinstance(imputer.missing_values, float) and np.isnan(imputer.missing_values)):
        raise make_unsupported_error(imputer, "with missing_values other than NaN")
    statistics = np.asarray(imputer.statistics_, float)
    steps: Steps = [{"type": "impute", "values": np.nan_to_num(statistics).tolist()}]
    if np.isnan(statistics).any():
        steps.append(make_selection(np.flatnonzero(~np.isnan(statistics))))
    if imputer.add_indicator and len(imputer.indicator_.features_):
        return [
            make_concatenation(
                [steps, [make_selection(imputer.indicator_.features_), make_function("isnan")]]
            )
        ]
    return steps


@register_transformer("StandardScaler")
def _convert_standard_scaler(scaler: Any) -> Steps:
    center = scaler.mean_ if scaler.with_mean else 0.0
    return [make_scaling(center, scaler.scale_ if scaler.with_std else 1.0, scaler.n_features_in_)]


@register_transformer("RobustScaler")
def _convert_robust_scaler(scaler: Any) -> Steps:
    center = scaler.center_ if scaler.with_centering else 0.0
    return [make_scaling(center, scaler.scale_ if scaler.with_scaling else 1.0, scaler.n_features_in_)]


@register_transformer("MinMaxScaler")
def _convert_min_max_scaler(scaler: Any) -> Steps:
    scaling = make_scaling(-scaler.min_ / scaler.scale_, 1 / scaler.scale_, scaler.n_features_in_)
    return [scaling, {"type": "clip", "range": list(scaler.feature_range)}] if scaler.clip else [scaling]


@register_transformer("MaxAbsScaler")
def _convert_max_abs_scaler(scaler: Any) -> Steps:
    scaling = make_scaling(0.0, scaler.scale_, scaler.n_features_in_)
    return [scaling, {"type": "clip", "range": [-1, 1]}] if getattr(scaler, "clip", False) else [scaling]


@register_transformer("Normalizer")
def _convert_normalizer(normalizer: Any) -> Steps:
    return [make_function(normalizer.norm)]


@register_transformer("PowerTransformer")
def _convert_power_transformer(transformer: Any) -> Steps:
    if transformer.method != "yeo-johnson":
        raise make_unsupported_error(transformer, "with the Box-Cox method")
    steps: Steps = [{"type": "yeo-johnson", "lambdas": transformer.lambdas_.tolist()}]
    return steps + _convert_standard_scaler(transformer._scaler) if transformer.standardize else steps


@register_transformer("FunctionTransformer")
def _convert_function_transformer(transformer: Any) -> Steps:
    names = {None: "identity", np.log1p: "log1p", np.log: "log", np.sqrt: "sqrt", np.square: "square"}
    if transformer.func not in names or transformer.kw_args:
        raise make_unsupported_error(transformer, "with a custom function")
    return [make_function(names[transformer.func])]


@register_transformer("PolynomialFeatures")
def _convert_polynomial_features(transformer: Any) -> Steps:
    column_count = transformer.n_features_in_
    degree = int(transformer.powers_.sum(axis=1).max())
    factors = [np.repeat(np.arange(column_count), powers).tolist() for powers in transformer.powers_]
    return [{"type": "products", "factors": [row + [column_count] * (degree - len(row)) for row in factors]}]


@register_transformer(
    "PCA",
    "IncrementalPCA",
    "TruncatedSVD",
    "FactorAnalysis",
    "FastICA",
    "LinearDiscriminantAnalysis",
    "GaussianRandomProjection",
)
def _convert_projection(projection: Any) -> Steps:
    """Recover an affine map from its values at the training mean and at unit steps from there."""
    column_count = projection.n_features_in_
    center = np.broadcast_to(getattr(projection, "mean_", 0.0), column_count)
    probes = np.vstack([center, center + np.eye(column_count)])
    names = getattr(projection, "feature_names_in_", None)
    outputs = np.asarray(
        projection.transform(probes if names is None else pd.DataFrame(probes, columns=names))
    )
    step_sizes = probes[1:].diagonal() - center
    weights = (outputs[1:] - outputs[0]).T / step_sizes
    return [make_scaling(center, 1.0, column_count), make_affine(weights, outputs[0])]


@register_transformer("FeatureUnion")
def _convert_feature_union(union: Any) -> Steps:
    branches = [step for _, step in union.transformer_list if step != "drop"]
    return [make_concatenation([convert_transformers(flatten_pipeline(branch)) for branch in branches])]


@register_transformer("ColumnTransformer")
def _convert_column_transformer(transformer: Any) -> Steps:
    branches = []
    for name, step, _ in transformer.transformers_:
        indices = transformer._transformer_to_input_indices[name]
        if step != "drop" and len(indices):
            branches.append([make_selection(indices), *convert_transformers(flatten_pipeline(step))])
    return [make_concatenation(branches)]
