<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.reliableamqp</groupId>
    <artifactId>reliable-amqp-parent</artifactId>
    <version>0.2.0</version>
  </parent>
  <artifactId>reliable-amqp-boot3</artifactId>
  <description>The part of reliable-amqp that must be compiled against Spring Boot 3</description>

  <properties>
    <module.name>io.reliableamqp.boot3</module.name>
    <spring-boot.version>${oldest-boot.version}</spring-boot.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.reliableamqp</groupId>
      <artifactId>reliable-amqp-autoconfigure</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-actuator-autoconfigure</artifactId>
      <optional>true</optional>
    </dependency>
    <dependency>
      <groupId>com.fasterxml.jackson.core</groupId>
      <artifactId>jackson-annotations</artifactId>
      <optional>true</optional>
    </dependency>
  </dependencies>
</project>
