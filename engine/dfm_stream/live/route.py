"""Which microphone goes to which output, on whatever sound system this machine has."""

from abc import ABC, abstractmethod

from dfm_stream.live.endpoints import Endpoint, Kind, UnavailableError, find_endpoint


class Route(ABC):
    """Finds both ends by name, again at each reconnection. With no output named, it feeds a virtual microphone."""

    def __init__(self, microphone: str | None, output: str | None) -> None:
        self._wanted: dict[Kind, str | None] = {"input": microphone, "output": output}
        self.ends: dict[Kind, Endpoint] = {}
        # Whether the system has muted the microphone, as of the last `holds`.
        self.muted = False

    @abstractmethod
    def endpoints(self, kind: Kind) -> list[Endpoint]: ...

    @abstractmethod
    def connect(self) -> tuple[Endpoint, Endpoint]:
        """Settle `ends`, and return the PortAudio devices that reach them."""

    @abstractmethod
    def holds(self, seconds: float) -> bool:
        """Wait up to `seconds`. False as soon as the open streams no longer join the right ends."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _is_microphone(self, endpoint: Endpoint) -> bool:
        """False for inputs that play back an output, and so could feed back."""

    def _named(self, kind: Kind, wanted: str) -> Endpoint:
        endpoints = self.endpoints(kind)
        if kind not in self.ends:
            return find_endpoint(endpoints, wanted, kind)
        for endpoint in endpoints:
            if endpoint.name == self.ends[kind].name:
                return endpoint
        raise UnavailableError(f"{self.ends[kind]} is gone")

    def _microphone(self) -> Endpoint:
        """The named one; or else the system's default, unless that is virtual."""
        if (wanted := self._wanted["input"]) is not None:
            return self._named("input", wanted)
        microphones = [endpoint for endpoint in self.endpoints("input") if self._is_microphone(endpoint)]
        for endpoint in microphones:
            if endpoint.is_default:
                return endpoint
        if "input" in self.ends:
            return self._named("input", self.ends["input"].name)
        if not microphones:
            raise UnavailableError("no microphone was found. To try dfm-stream without one, pass --demo")
        return microphones[0]
