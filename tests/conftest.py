import os

from hypothesis import HealthCheck, settings

# Nothing in the tests may reach the network.
os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_ALBUMENTATIONS_UPDATE="1")

pytest_plugins = ["tests.s3"]

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")
