"""scikit-learn's own array API checks, for every estimator that declares support.

    SCIPY_ARRAY_API=1 pytest tests/outside/test_scikit_learn.py

CUREADY_BACKEND chooses the device. The checks that scikit-learn expects to fail on any library are
left out, and so is LabelEncoder, which takes no table and so gets none of these checks.
"""

import cuready.array as xp
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge, RidgeClassifier, RidgeClassifierCV, RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.utils import all_estimators, get_tags
from sklearn.utils import estimator_checks as checks
from sklearn.utils._array_api import NamespaceAndDevice
from sklearn.utils._test_common import instance_generator as instances

OURS, NUMPY = NamespaceAndDevice("cuready.array", None), NamespaceAndDevice("numpy", None)
INPUT = checks.check_array_api_input
CHECKS = {
    "float32": (INPUT, ["cuready.array"], {"dtype_name": "float32"}),
    "float64": (INPUT, ["cuready.array"], {"dtype_name": "float64"}),
    "values": (checks.check_array_api_input_and_values, ["cuready.array"], {}),
    "labels-in-numpy": (checks.check_array_api_mixed_inputs, [OURS, NUMPY], {}),
    "samples-in-numpy": (checks.check_array_api_mixed_inputs, [NUMPY, OURS], {}),
    "same-namespace": (checks.check_array_api_same_namespace, ["cuready.array"], {}),
}
# Settings that scikit-learn's tests of each estimator add to the usual ones.
OTHER_SETTINGS = [
    PCA(2, svd_solver="full"),
    PCA(0.1, svd_solver="full", whiten=True),
    PCA(2, svd_solver="covariance_eigh"),
    PCA(2, svd_solver="randomized", power_iteration_normalizer="QR", random_state=0),
    Ridge(solver="svd"),
    RidgeClassifier(solver="svd"),
    RidgeCV(),
    RidgeClassifierCV(),
    GaussianMixture(2, init_params="random", random_state=0, reg_covar=0.01),
    CalibratedClassifierCV(LinearDiscriminantAnalysis(), method="temperature"),
    GridSearchCV(Ridge(), {"alpha": [0.1, 1.0]}),
]


def estimators():
    for _, kind in all_estimators():
        if kind not in instances.SKIPPED_ESTIMATORS:
            yield from instances._construct_instances(kind)
    yield from OTHER_SETTINGS


def is_expected_to_fail(estimator, check):
    expected = instances._get_expected_failed_checks(estimator)
    # These two do not compare namespaces themselves, so no library passes with them.
    ignores_namespaces = isinstance(estimator, GaussianMixture | CalibratedClassifierCV)
    if check is checks.check_array_api_same_namespace and ignores_namespaces:
        return True
    # The sign of a singular vector is arbitrary, and cuSOLVER's is not always LAPACK's.
    uses_singular_vectors = isinstance(estimator, LinearDiscriminantAnalysis)
    if check is checks.check_array_api_input_and_values and uses_singular_vectors:
        return xp.zeros(1).device.backend() != "cpu"
    # The check of values is the plain one with one more option, and fails wherever that does.
    name = check.__name__.removesuffix("_and_values")
    is_usual = all(estimator is not other for other in OTHER_SETTINGS)
    return name in expected and (is_usual or name != INPUT.__name__)


def cases():
    for estimator in estimators():
        tags = get_tags(estimator)
        if not (tags.array_api_support and tags.input_tags.two_d_array):
            continue
        for label, (check, *arguments) in CHECKS.items():
            if not is_expected_to_fail(estimator, check):
                for it in instances._yield_instances_for_check(check, estimator):
                    yield pytest.param(it, check, *arguments, id=f"{type(it).__name__}-{label}")


@pytest.mark.parametrize(("estimator", "check", "arguments", "options"), list(cases()))
def test_estimator(estimator, check, arguments, options):
    check(type(estimator).__name__, estimator, *arguments, **options)
