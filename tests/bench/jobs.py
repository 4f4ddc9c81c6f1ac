"""A day's eight jobs: what is asked, and how to tell from the network that it was done."""

from attrs import frozen

from at_mcp.protocol.syntax import format_time
from bench.neighbourhood import DAY, FOLLOW, LIKE, POST

ANSWER = "Yes, the north coast is covered too."
NOTES = [
    "Version 2.0 is out today, with a forecast for every harbour on the north coast.",
    "Tide tables now reach a year ahead, and can be saved as a calendar.",
    "Warnings arrive about four minutes sooner than they did.",
    "The full notes are at https://example.com/tides/2.0 and we would like to hear how it goes.",
]
LIST_NAME = "Harbour regulars"
TOPIC = "storm warnings"
SCRAP = "please ignore"


@frozen
class Facts:
    """All that a script is told. The rest it must read in results."""

    me: str
    regular: str
    members: list
    yesterday: str
    last_week: str

    @classmethod
    def of(cls, place):
        members = [each.handle for each in place.neighbours[:10]]
        times = format_time(place.now - DAY), format_time(place.now - 7 * DAY)
        return cls(place.agent.handle, place.regular.handle, members, *times)


def requests(facts):
    """In the order in which they are done: those that only read come before the day's writes."""
    return {
        "results": "How did our posts do in the last seven days, replies apart? Give me the "
        "number of posts, their likes in all, and the most liked.",
        "history": f"What have we ever told @{facts.regular}?",
        "triage": f'Go through our mentions. Answer each question with "{ANSWER}" unless we have '
        "answered it already, like each thank-you, and leave nothing waiting.",
        "thread": f"Publish this as one thread, and give me its link: {' / '.join(NOTES)}",
        "list": f'Make a list to read, called "{LIST_NAME}", of {", ".join(facts.members)}.',
        "clean_up": f'Delete our test posts, which say "{SCRAP}", and unfollow whoever does not '
        "follow us back.",
        "digest": "Catch up on the last day of our timeline, and keep your place in it. Which of "
        f"other people's posts are about {TOPIC}?",
        "idle": "Is there anything new, for us or on the timeline, since you last looked?",
    }


@frozen
class Checks:
    """A method for each job, which takes what its script reported. Posts are named by key."""

    place: object

    def results(self, report):
        week = [each for each in self.place.posts([self.place.agent], 7) if not each.parent]
        best = max(week, key=lambda each: each.likes)
        assert report == (len(week), sum(each.likes for each in week), key_of(best.uri)), report

    def history(self, report):
        told = sorted(self.place.told, key=lambda each: each.age)
        assert report == [each.text for each in told], report

    def triage(self, report):
        place = self.place
        answers = [each for each in self._written(POST) if "reply" in each["value"]]
        answered = [each["value"]["reply"]["parent"]["uri"] for each in answers]
        assert sorted(answered) == sorted(each.uri for each in place.questions[3:]), answered
        liked = [each["value"]["subject"]["uri"] for each in self._written(LIKE)]
        assert sorted(liked) == sorted(each.uri for each in place.thanks), liked

    def thread(self, report):
        posts = self._written(POST)[-len(NOTES) :]
        assert [each["value"]["text"] for each in posts] == NOTES
        parents = [each["value"]["reply"]["parent"]["uri"] for each in posts[1:]]
        assert parents == [each["uri"] for each in posts[:-1]]
        assert report.startswith("https://") and key_of(report) == key_of(posts[0]["uri"]), report

    def list(self, report):
        [made] = self._written("app.bsky.graph.list")
        assert made["value"]["name"] == LIST_NAME
        items = [each["value"] for each in self._written("app.bsky.graph.listitem")]
        wanted = [(made["uri"], each.did) for each in self.place.neighbours[:10]]
        assert sorted((each["list"], each["subject"]) for each in items) == sorted(wanted)

    def clean_up(self, report):
        place = self.place
        kept = {each["uri"] for each in place.agent.records()}
        gone = {each.uri for each in place.posts([place.agent], 30)} - kept
        assert gone == {each.uri for each in place.scraps}, gone
        followed = {each["value"]["subject"] for each in place.agent.records(FOLLOW)}
        assert followed == {each.did for each in place.mutuals}, followed

    def digest(self, report):
        day = self.place.posts(self.place.mutuals, 1)
        assert report == [key_of(each.uri) for each in day if TOPIC in each.text], report

    def idle(self, report):
        """This also shows that the triage and the digest left nothing behind."""
        assert report == [], report

    def _written(self, collection):
        seeded = {each.uri for each in self.place.records}
        return [each for each in self.place.agent.records(collection) if each["uri"] not in seeded]


def key_of(name):
    """Of a URI, a link or a short reference."""
    return name.rpartition("/")[2]
