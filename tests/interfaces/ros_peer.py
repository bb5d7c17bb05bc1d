"""A ROS 2 peer made of Cyclone DDS, with ROS's names, types and profiles."""

from cyclonedds.core import Policy, Qos
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import make_idl_struct, types
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic
from cyclonedds.util import duration
from rosbags.interfaces import Nodetype
from rosbags.typesys import get_types_from_msg, get_typestore

LOOPBACK = """<CycloneDDS><Domain><General><Interfaces>
<NetworkInterface name="lo" multicast="true"/></Interfaces></General></Domain></CycloneDDS>"""
CAN_FRAME = "std_msgs/Header header,uint32 id,bool is_rtr,bool is_extended,bool is_error,uint8 dlc"
BASIC = {"string": str, "bool": bool, "byte": types.uint8}
SENSOR_DATA = Qos(Policy.Reliability.BestEffort, Policy.History.KeepLast(5))
RELIABLE = Qos(Policy.Reliability.Reliable(duration(seconds=1)), Policy.History.KeepAll)


class Peer:
    """Its types come from the definitions that rosbags has of one distribution."""

    def __init__(self, number, distribution):
        self.domain, self.participant = Domain(number, LOOPBACK), DomainParticipant(number)
        self.store, self.kinds = get_typestore(distribution), {}
        frame = f"{CAN_FRAME},uint8[8] data".replace(",", "\n")
        self.store.register(get_types_from_msg(frame, "can_msgs/msg/Frame"))

    def kind(self, name):
        if name not in self.kinds:
            fields = {field: self._field(it) for field, it in self.store.fielddefs[name][1]}
            wire_name = name.replace("/msg/", "::msg::dds_::") + "_"
            self.kinds[name] = make_idl_struct(name.split("/")[-1], wire_name, fields)
        return self.kinds[name]

    def _field(self, definition):
        node, detail = definition
        if node == Nodetype.BASE:
            return BASIC.get(detail[0]) or getattr(types, detail[0])
        if node == Nodetype.NAME:
            return self.kind(detail)
        item = self._field(detail[0])
        return types.array[item, detail[1]] if node == Nodetype.ARRAY else types.sequence[item]

    def blank(self, name):
        """A message of zeros."""

        def zero(definition):
            node, detail = definition
            if node == Nodetype.BASE:
                return "base_link" if detail[0] == "string" else 0
            if node == Nodetype.NAME:
                return self.blank(detail)
            return [zero(detail[0])] * detail[1] if node == Nodetype.ARRAY else []

        return self.kind(name)(**{field: zero(it) for field, it in self.store.fielddefs[name][1]})

    def _topic(self, topic, name):
        return Topic(self.participant, f"rt{topic}", self.kind(name))

    def writer(self, topic, name):
        return DataWriter(self.participant, self._topic(topic, name), SENSOR_DATA)

    def reader(self, topic, name):
        return DataReader(self.participant, self._topic(topic, name), RELIABLE)
