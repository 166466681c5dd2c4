class Client:
    def prepare(self, path: str, body: bytes, may_answer: bool, /) -> tuple[str, bool, bytes, str, str, str]: ...
    def pack_id(self) -> str: ...
    def trouble(self) -> str: ...
    def refresh(self) -> str: ...

def open(
    url: str,
    key: str,
    public_key: str,
    ca: str,
    cache: str,
    refresh_s: float,
    answer_locally: bool,
    direct_bytes: int,
    /,
) -> Client: ...
