from oracle_tests.hypothesis_profiles import register_profiles

register_profiles()
