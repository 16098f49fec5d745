"""Errors about attachments and bytes."""

import json

import pytest

from app.upstream.excess import excess_in


@pytest.mark.parametrize(
    ("status", "message", "kind", "figure"),
    [
        (400, "At most 4 image(s) may be provided in one request.", "attachments", 4),
        (400, "too many images and documents: 21 + 0 > 20", "attachments", 20),
        (400, "A maximum of 100 PDF pages may be provided.", "attachments", 100),
        (400, "Request contains 9 images, which exceeds the limit of 8.", "attachments", 8),
        (413, "Request exceeds the maximum allowed number of bytes.", "bytes", None),
        (413, "<html>413 Request Entity Too Large</html>", "bytes", None),
        (400, "Request payload size exceeds the limit: 20,971,520 bytes.", "bytes", 20_971_520),
        (400, "messages.3.content.1.image: image exceeds 5 MB maximum", "largest", 5_000_000),
        (413, "Request too large: 6000 tokens per minute (TPM)", None, None),
        (400, "prompt is too long: 9000 tokens > 8000 maximum", None, None),
        (400, "Invalid image URL", None, None),
        (429, "Too many images", None, None),
    ],
)
def test_the_kind_and_its_figure(status, message, kind, figure):
    excess = excess_in(status, json.dumps({"error": {"message": message}}).encode())
    assert (excess and excess.of) == kind
    assert figure is None or figure in excess.figures
