# What every example server starts with. A variable that is already set wins.
export ORTOPS_MAX_OUTPUT_BYTES="${ORTOPS_MAX_OUTPUT_BYTES:-67108864}"  # clients choose the output's size
export ORT_DISABLE_TELEMETRY=1
