"""The page's transition function, without the DOM. The invariant is checked in simulation.js."""

from pathlib import Path

SEQUENCE_COUNT = 400
EVENTS_PER_SEQUENCE = 80
MIN_OCCURRENCES = 10


def test_random_event_sequences_save_what_is_on_screen_and_lose_nothing(browser, server_url):
    browser.get(f"{server_url}/page.css")  # a document of the page's origin, from which its modules can be imported
    source = Path(__file__).with_name("simulation.js").read_text()
    script = f"return (async () => {{ {source}; return simulate(...arguments); }})()"
    result = browser.execute_script(script, SEQUENCE_COUNT, EVENTS_PER_SEQUENCE)
    assert "failure" not in result, result["failure"]
    outcomes = ("confirmed", "lost", "delayed", "refused")
    situations = [f"{request} {outcome}" for request in ("save", "delete") for outcome in outcomes]
    for situation in [*situations, "save by redo", "correction", "round won"]:
        assert result["coverage"].get(situation, 0) >= MIN_OCCURRENCES, situation
