HOST = "host"


class Memory: ...


class HostMemory(Memory): ...
