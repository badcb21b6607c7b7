"""The parts of NRI's messages that the agent uses. Environments and arguments are not parsed."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field is `number name type`, with `*` if it repeats.
SCHEMA = {
    "Request": "1 service string, 2 method string, 3 payload bytes",
    "Response": "1 status Status, 2 payload bytes",
    "Status": "1 code int32, 2 message string",
    "Register": "1 name string, 2 index string",
    "Configure": "2 runtime string, 3 version string, 5 timeout_ms int64",
    "Configured": "2 events int32",
    "Synchronize": "1 pods Pod*, 2 containers Container*, 3 more bool",
    "Updates": "1 updates Update*, 2 more bool",
    "Change": "1 pod Pod, 2 container Container, 3 resources Resources",
    "Created": "1 adjust Adjustment, 2 updates Update*",
    "StateChange": "1 event int32, 2 pod Pod, 3 container Container",
    "Pod": "1 id string, 2 name string, 3 uid string, 4 namespace string, 5 labels Label*, "
    "8 linux LinuxPod",
    "Label": "1 key string, 2 value string",
    "LinuxPod": "3 cgroup_parent string",
    "Container": "1 id string, 2 pod_id string, 3 name string, 4 state int32, "
    "11 linux LinuxContainer",
    "LinuxContainer": "3 resources Resources",
    "Resources": "2 cpu Cpu",
    "Cpu": "1 shares Number, 2 quota Number, 3 period Number, 6 cpus string, 7 mems string",
    "Number": "1 value int64",
    "Adjustment": "6 linux LinuxAdjustment",
    "LinuxAdjustment": "2 resources Resources",
    "Update": "1 container_id string, 2 linux LinuxUpdate, 3 ignore_failure bool",
    "LinuxUpdate": "1 resources Resources",
}


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="nri.proto", package="nri", syntax="proto3")
    for name, fields in SCHEMA.items():
        message = file.message_type.add(name=name)
        for number, field_name, kind in map(str.split, fields.split(", ")):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            if kind.islower():
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            else:
                field.type, field.type_name = field.TYPE_MESSAGE, f".nri.{kind.rstrip('*')}"
    described = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    types = described.message_types_by_name
    return {name: message_factory.GetMessageClass(types[name]) for name in SCHEMA}


_CLASSES = _classes()
Request, Response, Register = _CLASSES["Request"], _CLASSES["Response"], _CLASSES["Register"]
Configure, Configured = _CLASSES["Configure"], _CLASSES["Configured"]
Synchronize, Updates = _CLASSES["Synchronize"], _CLASSES["Updates"]
Change, Created, StateChange = _CLASSES["Change"], _CLASSES["Created"], _CLASSES["StateChange"]
