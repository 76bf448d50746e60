"""The models and re-rankers that can be named."""

import inspect
from typing import Any

from harness.model import Model, Settings
from harness.plugins.finding import Registry
from harness.tasks.ranking.reranker import Reranker
from harness.tasks.registry import TASKS

BUILT_IN = {
    "fairdge": "harness.models.fairdge:FairDGE",
    "fairdge-paper": "harness.models.fairdge:FairDGEPaper",
    "fairdge-lightgcn": "harness.models.fairdge:FairDGELightGCN",
    "trend-ease": "harness.models.trend_ease:TrendEASE",
    "gcn": "harness.baselines.gcn:GCN",
    "gat": "harness.baselines.gat:GAT",
    "evolvegcn": "harness.baselines.evolvegcn:EvolveGCN",
    "mpnn-lstm": "harness.baselines.mpnn_lstm:MPNNLSTM",
    "fairgnn": "harness.baselines.fairgnn:FairGNN",
    "fairvgnn": "harness.baselines.fairvgnn:FairVGNN",
    "degfairgnn": "harness.baselines.degfairgnn:DegFairGNN",
    "tailgnn": "harness.baselines.tailgnn:TailGNN",
    "random": "harness.baselines.random:Random",
    "popularity": "harness.baselines.popularity:Popularity",
    "recent-popularity": "harness.baselines.recent_popularity:RecentPopularity",
    "recency": "harness.baselines.recency:Recency",
    "itemknn": "harness.baselines.itemknn:ItemKNN",
    "ease": "harness.baselines.ease:EASE",
    "mf": "harness.baselines.mf:MatrixFactorisation",
    "lightgcn": "harness.baselines.lightgcn:LightGCN",
    "tale": "harness.baselines.tale:TALE",
    "sasrec": "harness.baselines.sasrec:SASRec",
    "edgebank": "harness.baselines.edgebank:EdgeBank",
    "tgn": "harness.baselines.tgn:TGN",
    "sp-ad": "harness.models.sp_ad:SPAD",
    "ep": "harness.models.sp_ad:EP",
    "ad": "harness.models.sp_ad:AD",
    "wn-ad": "harness.models.sp_ad:WNAD",
    "majority": "harness.baselines.majority:Majority",
}
BUILT_IN_RERANKERS = {
    "calibrate": "harness.rerankers.calibrate:Calibrate",
    "mmr": "harness.rerankers.mmr:MMR",
    "quota": "harness.rerankers.quota:Quota",
}


def _config_problem(kind: Any) -> str | None:
    if not (inspect.isclass(kind.Config) and issubclass(kind.Config, Settings)):
        return "needs a Config that extends EncoderConfig, TrainingConfig or Settings"
    return None


def _model_problem(kind: Any) -> str | None:
    return _config_problem(kind) if kind.task in TASKS else f"must have one of the tasks {', '.join(TASKS)}"


MODELS = Registry("model", Model, BUILT_IN, "harness.models", _model_problem)
RERANKERS = Registry("re-ranker", Reranker, BUILT_IN_RERANKERS, "harness.rerankers", _config_problem)
