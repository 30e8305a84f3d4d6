import re


def test_the_demo_nears_the_published_accuracy(run):
    outcome = run("demo")
    assert (outcome.status, outcome.err) == (0, "")
    measured, published = map(float, re.findall(r"([\d.]+)%", outcome.out))
    assert published == 96.8
    assert measured > 93
    assert re.search(r"50 members, [\d.]+ neurons a member.*\n +stopped +\w", outcome.out)
