"""Random sequences of commands, against a reference model of the rules in docs/store.md.

A longer run: RULES_SEQUENCES=2000 pytest tests/store/test_rules.py --timeout 0 --hypothesis-seed 1
"""

from tests.store.machine import StoreMachine, create_settings

TestRules = StoreMachine.TestCase
TestRules.settings = create_settings(default_sequences=20)
