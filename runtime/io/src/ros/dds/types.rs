//! The messages that can be subscribed to. Discovery tells only a type's name, so their fields are
//! listed here, and then walked as those of a bag are.

use super::super::schema::Type;

const NUMBERS: [&str; 10] = [
    "Float32", "Float64", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64",
];
/// Each is also a `geometry_msgs/…Stamped`, which has a header before it.
const STAMPED: [(&str, &str); 7] = [
    ("Accel", "accel"),
    ("Point", "point"),
    ("Pose", "pose"),
    ("Twist", "twist"),
    ("TwistWithCovariance", "twist"),
    ("Vector3", "vector"),
    ("Wrench", "wrench"),
];
const MESSAGES: [(&str, &str); 21] = [
    (
        "can_msgs/Frame",
        "Header header, uint32 id, bool is_rtr, bool is_extended, bool is_error, uint8 dlc, uint8[8] data",
    ),
    ("geometry_msgs/Accel", "Vector3 linear, Vector3 angular"),
    ("geometry_msgs/Point", "float64 x, float64 y, float64 z"),
    ("geometry_msgs/Pose", "Point position, Quaternion orientation"),
    ("geometry_msgs/PoseWithCovariance", "Pose pose, float64[36] covariance"),
    ("geometry_msgs/Quaternion", "float64 x, float64 y, float64 z, float64 w"),
    ("geometry_msgs/Twist", "Vector3 linear, Vector3 angular"),
    ("geometry_msgs/TwistWithCovariance", "Twist twist, float64[36] covariance"),
    ("geometry_msgs/Vector3", "float64 x, float64 y, float64 z"),
    ("geometry_msgs/Wrench", "Vector3 force, Vector3 torque"),
    (
        "nav_msgs/Odometry",
        "Header header, string child_frame_id, geometry_msgs/PoseWithCovariance pose, \
         geometry_msgs/TwistWithCovariance twist",
    ),
    ("sensor_msgs/FluidPressure", "Header header, float64 fluid_pressure, float64 variance"),
    (
        "sensor_msgs/Imu",
        "Header header, geometry_msgs/Quaternion orientation, float64[9] orientation_covariance, \
         geometry_msgs/Vector3 angular_velocity, float64[9] angular_velocity_covariance, \
         geometry_msgs/Vector3 linear_acceleration, float64[9] linear_acceleration_covariance",
    ),
    (
        "sensor_msgs/JointState",
        "Header header, string[] name, float64[] position, float64[] velocity, float64[] effort",
    ),
    ("sensor_msgs/Joy", "Header header, float32[] axes, int32[] buttons"),
    (
        "sensor_msgs/MagneticField",
        "Header header, geometry_msgs/Vector3 magnetic_field, float64[9] magnetic_field_covariance",
    ),
    ("sensor_msgs/Temperature", "Header header, float64 temperature, float64 variance"),
    ("std_msgs/Bool", "bool data"),
    ("std_msgs/Header", "builtin_interfaces/Time stamp, string frame_id"),
    ("std_msgs/MultiArrayDimension", "string label, uint32 size, uint32 stride"),
    ("std_msgs/MultiArrayLayout", "MultiArrayDimension[] dim, uint32 data_offset"),
];

/// Each message's name and fields.
fn all() -> Vec<(String, String)> {
    let mut all: Vec<_> = MESSAGES.map(|(name, fields)| (name.into(), fields.into())).into();
    for (name, field) in STAMPED {
        all.push((
            format!("geometry_msgs/{name}Stamped"),
            format!("Header header, {name} {field}"),
        ));
    }
    for name in NUMBERS {
        let number = name.to_lowercase();
        all.push((format!("std_msgs/{name}"), format!("{number} data")));
        let fields = format!("MultiArrayLayout layout, {number}[] data");
        all.push((format!("std_msgs/{name}MultiArray"), fields));
    }
    all
}

/// The name and the form of the message that DDS calls `wire_type`, if it is one of these.
pub(super) fn find(wire_type: &str) -> Option<(String, Type)> {
    let all = all();
    let (name, own) = all.iter().find(|(name, _)| super::wire_type(name) == wire_type)?;
    let used = all.iter().map(|(name, fields)| format!(",MSG: {name},{fields}"));
    let text = (own.clone() + &used.collect::<String>()).replace(',', "\n");
    Some((name.clone(), Type::parse(name, &text).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_is_defined_with_all_that_it_uses() {
        for (name, _) in all() {
            assert!(find(&crate::ros::dds::wire_type(&name)).is_some(), "{name}");
        }
    }
}
