import pytest
from browser import A4, DESKTOP, PHONE, chromium, cut_off, visit  # noqa: F401
from colour_model import BLUE, CLASSES, DOUBTFUL, RED, colour_model, png

import unseen

FILES = {
    "<i>sure</i>.png": png(RED),
    "doubtful" * 9 + ".png": png(DOUBTFUL),
    "foreign.png": png(BLUE),
    "notes.txt": b"words",
}


@pytest.fixture(scope="module")
def url():
    with unseen.serve(colour_model(), port=0) as service:
        yield service.url


def choose(page, *names):
    files = [{"name": name, "mimeType": "image/png", "buffer": FILES[name]} for name in names]
    page.locator("#files").set_input_files(files)


@pytest.mark.parametrize("size", [DESKTOP, PHONE, A4])
def test_each_of_several_files_gets_an_answer_or_a_person(url, visit, size):
    page = visit(url, size)
    choose(page, *FILES)
    page.locator(".heatmap").nth(1).wait_for()
    headlines = [CLASSES[0], "Needs a person", "Needs a person", "No answer"]
    assert page.locator("article h2").all_inner_texts() == headlines
    assert page.locator(".name").all_inner_texts() == list(FILES)
    assert page.locator(".chance").all_text_contents()[2:] == ["<b>red</b>57.8%", "green42.2%"]
    assert page.get_by_role("status").inner_text().startswith("1 of 4 images answered. Needs a p")
    assert page.locator("#verdict").inner_text().startswith("Not shown to work: nobody has tried")
    assert page.locator("#use").inner_text() == "Intended use: Sorting <i>apples</i>"
    assert not cut_off(page)


def test_a_referral_is_announced_and_its_picture_can_be_enlarged(url, visit):
    page = visit(url, PHONE)
    choose(page, "foreign.png")
    page.get_by_role("status").get_by_text("foreign.png: Needs a person").wait_for()
    small = page.locator("article .image")
    small.click()
    assert page.locator("dialog img").bounding_box()["width"] > 1.5 * small.bounding_box()["width"]
    assert not cut_off(page)
    page.keyboard.press("Escape")
    assert not page.locator("dialog").is_visible()


def test_dropping_a_file_cancels_the_last_ones_heatmap(url, visit):
    page = visit(url)
    page.route("**/explain*", lambda route: None)  # never answered
    with page.expect_request("**/explain*"):
        choose(page, next(iter(FILES)))
    drop = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
        document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    with page.expect_event("requestfailed") as cancelled:
        page.evaluate(drop, list(png(BLUE)))
    assert "explain" in cancelled.value.url
    page.get_by_role("status").get_by_text("dropped.png: Needs a person").wait_for()
    assert page.locator("article").count() == 1
