import numpy as np
import pytest
from site_features import compute_pair_f1, simulate_site

from reid.neighbours.clusters import OUTLIER, Clustering
from reid.neighbours.pseudo_labels import PseudoLabeller

DBSCAN = Clustering(20, 4, 0.5, 4)


def label_site(site, rule="auto", has_tracks=False, previous_clusters=None):
    previous_clusters = np.zeros_like(site.ids) if previous_clusters is None else previous_clusters
    return PseudoLabeller(DBSCAN, rule)(site.features, site.make_store(has_tracks), site.cameras, previous_clusters)


@pytest.mark.parametrize(
    ("shape", "has_tracks", "expects_linkage"),
    [((30, 4, 4), False, False), ((30, 4, 4), True, True), ((300, 2, 1), False, True), ((20, 3, 24), False, True)],
    ids=["dense", "tracks", "sparse", "video"],
)
def test_rule_auto_fits_distribution(shape, has_tracks, expects_linkage):
    site = simulate_site(*shape)
    clusters, uses_linkage = label_site(site, has_tracks=has_tracks)
    assert uses_linkage == expects_linkage and compute_pair_f1(clusters, site) > 0.9


def test_rule_auto_keeps_linkage_while_clusters_are_small():
    site = simulate_site(30, 4, 4)
    assert label_site(site, previous_clusters=np.arange(len(site.ids)) // 2).uses_linkage
    assert not label_site(site, previous_clusters=site.ids).uses_linkage


def test_explicit_rule_overrides_distribution():
    assert label_site(simulate_site(30, 4, 4), "linkage").uses_linkage
    assert not label_site(simulate_site(300, 2, 1), "dbscan").uses_linkage


def test_dbscan_drops_single_camera_clusters_in_minority():
    site = simulate_site(30, 4, 4, camera_bias=0)
    site.cameras[site.ids == 0] = 0
    np.testing.assert_array_equal(label_site(site).clusters == OUTLIER, site.ids == 0)
