# The environment of Ray, its jobs and your shells, on every node. Put no keys here: each node has a role.
source ~/rgbt/venv/bin/activate
export ORCHESTRATOR_SITE=~/rgbt/site.yaml
export AWS_DEFAULT_REGION=FILL_REGION
export RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
export RAY_USAGE_STATS_REPORT_URL=  # or the head reports that its statistics are off
unset LD_LIBRARY_PATH  # the image's CUDA libraries would take the place of those that torch brings
if [ -s ~/rgbt/mlflow/token ]; then export MLFLOW_TRACKING_TOKEN="$(< ~/rgbt/mlflow/token)"; fi  # only on the head
