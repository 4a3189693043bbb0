<?xml version="1.0" encoding="UTF-8"?>
<!-- The class path of the tests' OpenTSDB. Its libraries clash with HBase's. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>beamload</groupId>
  <artifactId>tsd</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>net.opentsdb</groupId>
      <artifactId>opentsdb</artifactId>
      <version>2.4.1</version>
    </dependency>
  </dependencies>
</project>
