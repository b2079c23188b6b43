<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS with a shared-memory segment large enough for best-effort bursts of events and images.
     Nodes and the player use it unless you have a profile of your own. Give it to a driver or
     to `ros2 bag play` too: the sender's segment is the one that overflows. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shm</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
      <maxMessageSize>4194304</maxMessageSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="hmnet_large_messages" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shm</transport_id>
      </userTransports>
      <builtin>
        <!-- A new publisher that misses our first answer would otherwise stay unheard for 3 s. -->
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>100000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
