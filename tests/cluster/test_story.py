from tests.harness import story
from tests.harness.cluster import running_cluster
from tests.harness.product import installed
from tests.harness.tools import ROOT


def test_an_opt_out_turns_4_bound_pods_into_16_and_back_and_sharing_into_16_with_imex(product, new_namespace):
    told = []
    namespace = new_namespace(labels={})
    story.play(product.cluster, namespace, told.append)
    story.play_shared(product, namespace, told.append)
    assert "the scheduler binds 4." in "".join(told)
    assert "The scheduler binds 16." in "".join(told)
    readme = (ROOT / "README.md").read_text()
    maps = [line.strip() for line in "\n".join(told).splitlines() if "gb200-1 [" in line or "GPUs in use" in line]
    assert [line.count("[#xxx]*") + 10 * line.count("[####]") for line in maps] == [0, 4, 0, 40, 0, 40]
    assert maps[-1].count("[####]+") == 4
    assert all(line in readme for line in maps)


def test_a_job_that_is_split_over_two_racks_is_whole_with_placement(control_plane_programs):
    told = []
    with running_cluster(nodes=0) as cluster, installed(cluster) as product:
        story.play_split(product, told.append)
    before, after = "\n".join(told).split("Placement is switched on")
    assert "The scheduler binds 2 in rack a and 2 in rack b." in before
    assert "GangSplit" in before
    assert "The scheduler binds 4 in rack b." in after
    assert "job/train" in after
    assert "GangSplit" not in after
