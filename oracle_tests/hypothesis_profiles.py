"""Hypothesis profiles: ``seeded`` is the default, and ``thorough`` is random and much longer."""

from hypothesis import HealthCheck, settings

SEEDED_EXAMPLE_COUNT = 60


def register_profiles():
    """Register both profiles and load ``seeded``, which ``--hypothesis-profile`` overrides."""
    shared = settings(deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])
    settings.register_profile("seeded", shared, derandomize=True, max_examples=SEEDED_EXAMPLE_COUNT)
    settings.register_profile(
        "thorough", shared, derandomize=False, max_examples=1_200, print_blob=True
    )
    settings.load_profile("seeded")


def scale_examples(seeded_count):
    """Return a test's ``max_examples`` under the current profile, given that under ``seeded``."""
    return seeded_count * settings().max_examples // SEEDED_EXAMPLE_COUNT
