<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS with a shared-memory segment large enough for best-effort bursts of events and images.
     Nodes and the player use it unless you have a profile of your own. -->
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
    </rtps>
  </participant>
</profiles>
