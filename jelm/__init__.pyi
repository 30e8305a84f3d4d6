# isort: skip_file
from . import losses as losses
from .core.criteria import Criterion as Criterion, bic as bic, press as press
from .core.delta import delta as delta, delta_test as delta_test, select_inputs as select_inputs
from .core.methods import dt_elm as dt_elm, elm as elm, growing_elm as growing_elm
from .core.methods import loo_ielm as loo_ielm, op_elm as op_elm, pool_elm as pool_elm
from .core.methods import rule_elm as rule_elm
from .core.model import Model as Model, equal_weights as equal_weights, nnls_weights as nnls_weights
from .core.model import take_members as take_members
from .core.neurons import GuidedFamily as GuidedFamily, NeuronFamily as NeuronFamily
from .core.neurons import gaussians as gaussians, relus as relus, sigmoids as sigmoids
from .core.neurons import waves as waves
from .core.parts import draw_layer as draw_layer, hidden as hidden, readout as readout
from .core.parts import solve_readout as solve_readout, with_readout as with_readout
from .core.rules import rules as rules
from .core.steps import grower as grower, online_elm as online_elm
from .core.types import Data as Data, Info as Info, Status as Status
from .estimators.named import Classifier as Classifier, DTELMClassifier as DTELMClassifier
from .estimators.named import DTELMRegressor as DTELMRegressor, ELMClassifier as ELMClassifier
from .estimators.named import ELMRegressor as ELMRegressor, LOOIELMClassifier as LOOIELMClassifier
from .estimators.named import LOOIELMRegressor as LOOIELMRegressor
from .estimators.named import OPELMClassifier as OPELMClassifier, OPELMRegressor as OPELMRegressor
from .estimators.named import PoolELMClassifier as PoolELMClassifier
from .estimators.named import PoolELMRegressor as PoolELMRegressor, Regressor as Regressor
from .estimators.named import RuleELMClassifier as RuleELMClassifier
from .estimators.named import RuleELMRegressor as RuleELMRegressor
from .explain.listing import list_rules as list_rules
from .fitting import fit as fit, fit_ensemble as fit_ensemble
from .predicting import predict as predict, predict_members as predict_members
from .runtime.cache import use_compilation_cache as use_compilation_cache
from .saving.archive import ModelFileError as ModelFileError, load as load, save as save

__version__: str
