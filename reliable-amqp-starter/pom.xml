<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.reliableamqp</groupId>
    <artifactId>reliable-amqp-parent</artifactId>
    <version>0.2.0</version>
  </parent>
  <artifactId>reliable-amqp-starter</artifactId>
  <description>Reliable RabbitMQ for Spring Boot 3.5, 4.0 and 4.1</description>

  <properties>
    <module.name>io.reliableamqp.starter</module.name>
    <!-- Gradle takes the highest version that anyone names, so this POM names the lowest. -->
    <spring-boot.version>${oldest-boot.version}</spring-boot.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.reliableamqp</groupId>
      <artifactId>reliable-amqp-autoconfigure</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.reliableamqp</groupId>
      <artifactId>reliable-amqp-boot3</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter</artifactId>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter-amqp</artifactId>
    </dependency>
    <!-- On Boot 4.2 that starter lacks it, and the application must compile to be told of the right one. -->
    <dependency>
      <groupId>org.springframework.amqp</groupId>
      <artifactId>spring-rabbit</artifactId>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter-actuator</artifactId>
    </dependency>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter-json</artifactId>
    </dependency>
    <dependency>
      <groupId>org.springframework.retry</groupId>
      <artifactId>spring-retry</artifactId>
    </dependency>
    <dependency>
      <groupId>io.micrometer</groupId>
      <artifactId>micrometer-core</artifactId>
    </dependency>
  </dependencies>
</project>
