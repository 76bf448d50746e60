"""Switches that stop Ray and MLflow from contacting anything. Import this before either of them."""

import os

os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    # Not a URL, so not even the opt-out is reported.
    RAY_USAGE_STATS_REPORT_URL="disabled",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
)
# Keeps Ray on loopback, and stops it from finding its address through a socket towards public DNS.
# Joining a cluster on other machines turns it back on.
os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
