from toys import FROZEN, SIDE, toy_data

import unseen


def test_the_card_says_what_auto_chose_and_lists_no_setting_that_played_no_part(tmp_path):
    run = unseen.train(toy_data(domains=1), out=tmp_path, image_size=SIDE, settings=FROZEN)
    card = (tmp_path / "README.md").read_text()
    assert f"| method | anchored, chosen by auto: {run.result['choice']['chosen']} |" in card
    assert "| image_size | 16 |" in card and "| lr |" not in card
