import torch

from pipeline.features.sketchcnn.network import SketchANet
from pipeline.models.sketchcnn.fusion import JointBayesian


def test_joint_bayesian_similarity_is_gaussian_log_likelihood_ratio():
    torch.manual_seed(0)
    labels = torch.arange(60) % 3
    features = torch.randn(3, 4)[labels] * 3 + torch.randn(60, 4)
    fusion = JointBayesian.fit(features, labels)
    between = fusion.spread.diag()
    total = (fusion.spread + 1).diag()
    pairs = torch.cat([fusion.gallery[0].expand(60, -1), fusion.gallery], 1)

    def compute_log_density(shared):
        covariance = torch.cat([torch.cat([total, shared], 1), torch.cat([shared, total], 1)])
        return torch.distributions.MultivariateNormal(torch.zeros(6), covariance).log_prob(pairs)

    expected = compute_log_density(between) - compute_log_density(0 * between)
    assert (fusion.compute_similarities(features[:1])[0] - expected).std() < 1e-2
    assert (fusion(features).argmax(1) == labels).float().mean() > 0.95


def test_architecture_of_paper_has_2560_features():
    with torch.device("meta"):
        assert SketchANet([256, 224, 192, 128, 64], 1, 512)(torch.zeros(2, 1, 256, 256)).shape == (2, 2560)
