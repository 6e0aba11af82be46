import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pipeline
from pipeline.jobs import synthetic
from tests.server.process import DOT, make_stroke, save_drawing, send_request

VALID_DRAWING = {"label": "cat", "strokes": [DOT]}


def predict(url, **body):
    return send_request(url, "predict", body)[1]


def list_strokes(drawing):
    return [stroke.tolist() for stroke in drawing.ink.split_strokes()]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.iterdir()}


def test_prediction_equals_that_of_the_library_regardless_of_earlier_requests(server_url, sketch_run):
    strokes = list_strokes(next(synthetic.generate_sketches(1)))
    prediction = predict(server_url, strokes=strokes)
    assert len(predict(server_url, model="blstm", strokes=strokes[:2], session="page")["prediction"]) == 2
    assert predict(server_url, strokes=strokes) == prediction
    expected = pipeline.load(sketch_run).predict_strokes(strokes)
    assert prediction["probability"] == pytest.approx(expected["probability"], abs=1e-4)


@pytest.mark.parametrize("client_count", [1, 3])
def test_session_changes_no_prediction_even_if_clients_share_it(server_url, client_count):
    sketches = list(map(list_strokes, synthetic.generate_sketches(1)))[:3]
    prefixes = [sketch[:stop] for sketch in sketches for stop in range(1, len(sketch) + 1)]
    prefixes += prefixes[::2] + random.Random(0).sample(prefixes, 8)
    expected = [predict(server_url, strokes=strokes)["probability"] for strokes in prefixes]
    with ThreadPoolExecutor(client_count) as pool:
        predictions = pool.map(lambda strokes: predict(server_url, strokes=strokes, session="shared"), prefixes)
        assert [prediction["probability"] for prediction in predictions] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        ({"strokes": [DOT] * 301}, {}, 413),
        pytest.param(b" " * (8 * 2**20 + 1), {}, 413, id="large body"),
        ({"strokes": []}, {}, 422),
        ({"strokes": [[[1, 2], [1]]]}, {}, 422),
        (b"{", {}, 422),
        (b'{"strokes": [[[NaN], [1]]]}', {}, 422),
        ({"model": "other", "strokes": [DOT]}, {}, 404),
        ({"strokes": [DOT]}, {"Content-Type": "text/plain"}, 415),
        ({"strokes": [DOT]}, {"Host": "elsewhere.example"}, 400),
    ],
)
def test_invalid_prediction_request_is_refused(server_url, body, headers, status):
    assert send_request(server_url, "predict", body, **headers)[0] == status


def test_server_without_collect_saves_nothing(server_url):
    assert save_drawing(server_url, VALID_DRAWING)[0] == 403
    assert send_request(server_url, "collection") == (200, None)


@pytest.mark.parametrize("headers", [{}, {"Origin": "null"}, {"Origin": "http://elsewhere.example"}])
def test_only_the_own_origin_may_save_and_delete(collecting_server, headers):
    url, directory = collecting_server
    drawing_id = "origin-test-drawing"
    save_drawing(url, VALID_DRAWING | {"id": drawing_id})
    files = read_files(directory)
    assert send_request(url, "collection", VALID_DRAWING, **headers)[0] == 403
    assert send_request(url, f"collection/{drawing_id}", method="DELETE", **headers)[0] == 403
    assert read_files(directory) == files


@pytest.mark.parametrize(
    ("changes", "status", "detail"),
    [
        ({"label": None}, 422, "needs a label"),
        ({"label": " "}, 422, "label"),
        ({"label": "a\nb"}, 422, "label"),
        ({"label": "a" * 101}, 422, "label"),
        ({"writer": "\0"}, 422, "writer"),
        ({"id": "1"}, 422, "id"),
        ({"strokes": []}, 422, "no strokes"),
        ({"strokes": [[[0, 1], [0, 1], [0, 1e13]]]}, 422, "values must be finite and within"),  # in milliseconds
        ({"pressure": [[0.5, 0.5]]}, 422, "pressure"),
        ({"model": "blstm", "stroke_labels": ["other"]}, 422, "labels of a page model"),
        ({"model": "blstm", "stroke_labels": ["text"] * 2}, 422, "2 entries for 1"),
        ({"strokes": [DOT] * 3001}, 413, "3,001 strokes"),
        ({"label": None, "strokes": [make_stroke(0, 100_001)]}, 413, "100,001 points"),
    ],
)
def test_invalid_drawing_is_refused_with_its_cause(collecting_server, changes, status, detail):
    url, directory = collecting_server
    files = read_files(directory)
    actual_status, response = save_drawing(url, VALID_DRAWING | changes)
    assert actual_status == status
    assert detail in response["detail"]
    assert read_files(directory) == files


def test_long_prediction_does_not_block_a_short_one(server_url):
    scribble = np.random.default_rng(0).integers(0, 500, (3000, 2, 20)).tolist()
    reply_count = 0
    with ThreadPoolExecutor(1) as pool:
        long_prediction = pool.submit(predict, server_url, model="blstm", strokes=scribble)
        while not long_prediction.done():
            reply_count += "prediction" in predict(server_url, strokes=[DOT])
    assert "prediction" in long_prediction.result()
    assert reply_count > 10
