from tests.harness import story


def test_an_opt_out_turns_4_bound_pods_into_16_and_back(product, new_namespace):
    told = []
    story.play(product.cluster, new_namespace(labels={}), told.append)
    assert "the scheduler binds 4." in "".join(told)
    assert "The scheduler binds 16." in "".join(told)
