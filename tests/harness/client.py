"""The tests' own API client, so that the product's is never its own witness."""

import json

GROUPS = {
    "computedomains": "resource.nvidia.com/v1beta1",
    "customresourcedefinitions": "apiextensions.k8s.io/v1",
    "devicetaintrules": "resource.k8s.io/v1alpha3",
    "jobs": "batch/v1",
    "leases": "coordination.k8s.io/v1",
    "miniservices": "nvca.nvcf.nvidia.io/v1alpha1",
    **dict.fromkeys(["workloads", "localqueues", "clusterqueues"], "kueue.x-k8s.io/v1beta2"),
    "priorityclasses": "scheduling.k8s.io/v1",
    "poddisruptionbudgets": "policy/v1",
    **dict.fromkeys(["daemonsets", "deployments", "replicasets", "statefulsets"], "apps/v1"),
    **dict.fromkeys(
        ["mutatingwebhookconfigurations", "validatingadmissionpolicies", "validatingadmissionpolicybindings"],
        "admissionregistration.k8s.io/v1",
    ),
    **dict.fromkeys(["roles", "rolebindings", "clusterroles", "clusterrolebindings"], "rbac.authorization.k8s.io/v1"),
}
DRA = ["deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"]


class Refused(Exception):
    def __init__(self, response):
        self.status = response.status_code
        super().__init__(f"{response.request.method} {response.url.path}: {self.status} {response.json()['message']}")


class Client:
    def __init__(self, http, dra_version="v1"):
        self.http = http
        self._groups = GROUPS | dict.fromkeys(DRA, f"resource.k8s.io/{dra_version}")

    def path(self, plural, namespace=None, name=None):
        root = f"/apis/{self._groups[plural]}" if plural in self._groups else "/api/v1"
        return "/".join(filter(None, [root, namespace and f"namespaces/{namespace}", plural, name]))

    def get(self, plural, namespace, name):
        response = self.http.get(self.path(plural, namespace, name))
        return None if response.status_code == 404 else checked(response)

    def list(self, plural, namespace=None, **query):
        return checked(self.http.get(self.path(plural, namespace), params=query))["items"]

    def create(self, plural, namespace, body, **query):
        return checked(self.http.post(self.path(plural, namespace), json=body, params=query))

    def replace(self, plural, namespace, body):
        return checked(self.http.put(self.path(plural, namespace, body["metadata"]["name"]), json=body))

    def patch(self, plural, namespace, name, body):
        headers = {"Content-Type": "application/merge-patch+json"}
        return checked(self.http.patch(self.path(plural, namespace, name), content=json.dumps(body), headers=headers))

    def delete(self, plural, namespace, name=None, **options):
        """Without a name, delete them all. What is gone already is no error."""
        response = self.http.request("DELETE", self.path(plural, namespace, name), json=options)
        return None if response.status_code == 404 else checked(response)


def checked(response):
    if not response.is_success:
        raise Refused(response)
    return response.json()
