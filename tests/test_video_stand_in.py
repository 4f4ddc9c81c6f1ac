"""The sandbox's video service, used directly: it must be able to fail the tests that rest on it."""

import time

import httpx
import pytest

STORE = "com.atproto.repo.uploadBlob"
FILE = b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom" + bytes(76)


class Uploader:
    def __init__(self, network, audience):
        self.network, self.person = network, network.person()
        self.token = self.person.query("com.atproto.server.getServiceAuth", aud=audience, lxm=STORE)
        self.switch(partSizeBytes=60)

    def switch(self, **switches):
        return self.network.control("video", did=self.person.did, **switches)

    def ask(self, verb, method, headers=(), **options):
        url = f"{self.network.services['video_url']}/xrpc/app.bsky.video.{method}"
        headers = {"authorization": f"Bearer {self.token['token']}", **dict(headers)}
        return httpx.request(verb, url, headers=headers, trust_env=False, **options).json()

    def start(self, size=100):
        return self.ask("POST", "startUpload", json={"sizeBytes": size, "mimeType": "video/mp4"})

    def part(self, job, number, data):
        headers = {"content-type": "application/octet-stream"}
        params = {"jobId": job, "partNumber": number}
        return self.ask("POST", "uploadPart", headers, params=params, content=data)

    def upload(self):
        job = self.start()["jobId"]
        self.part(job, 2, FILE[60:])
        self.part(job, 1, FILE[:60])
        return self.ask("POST", "finishUpload", json={"jobId": job})

    def outcome(self, finished):
        for _ in range(500):
            answer = self.ask("GET", "getJobStatus", params={"jobId": finished["completedJobId"]})
            if answer["jobStatus"]["state"] != "JOB_STATE_ENCODING":
                return answer["jobStatus"]
            time.sleep(0.02)
        pytest.fail("the job never ended")


def test_the_parts_become_a_blob_and_a_second_copy_gets_the_first_job(network):
    uploader = Uploader(network, network.services["pds_did"])
    first = uploader.upload()
    assert uploader.outcome(first)["blob"]["size"] == len(FILE)
    again = uploader.upload()
    assert again["completedJobId"] == first["completedJobId"]
    assert again["jobStatus"]["error"] == "already_exists" and "blob" not in again["jobStatus"]


def test_the_pds_refuses_a_token_meant_for_the_video_service(network):
    uploader = Uploader(network, network.services["video_did"])
    assert "BadJwtAudience" in uploader.outcome(uploader.upload())["message"]


def test_requests_are_held_to_the_lexicons(network):
    uploader = Uploader(network, network.services["pds_did"])
    assert uploader.start(size=0)["error"] == "InvalidRequest"
    assert uploader.ask("GET", "getUploadLimits")["error"] == "BadJwtAudience"
    job = uploader.start()["jobId"]
    assert uploader.part(job, 1, FILE[:59])["error"] == "PartSizeMismatch"
    assert uploader.ask("POST", "finishUpload", json={"jobId": job})["error"] == "MissingParts"


def test_a_part_whose_answer_is_dropped_is_kept_and_logged(network):
    uploader = Uploader(network, network.services["pds_did"])
    job = uploader.start()["jobId"]
    fault = {"method": "uploadPart", "params": {"partNumber": 2}, "after": True, "drop": True}
    uploader.switch(faults=[fault])
    uploader.part(job, 1, FILE[:60])
    with pytest.raises(httpx.TransportError):
        uploader.part(job, 2, FILE[60:])
    assert uploader.ask("GET", "getUploadStatus", params={"jobId": job})["receivedParts"] == [1, 2]
    uploader.part(job, 2, FILE[60:])
    assert uploader.switch()["uploads"][0]["receivedParts"] == [1, 2, 2]
