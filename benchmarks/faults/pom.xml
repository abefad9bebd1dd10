<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.reliableamqp</groupId>
    <artifactId>reliable-amqp-parent</artifactId>
    <version>0.2.0</version>
    <relativePath>../../pom.xml</relativePath>
  </parent>
  <artifactId>benchmarks-faults</artifactId>
  <description>Fault runs beside plain Spring AMQP</description>

  <dependencies>
    <dependency>
      <groupId>io.reliableamqp</groupId>
      <artifactId>reliable-amqp-starter</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.reliableamqp</groupId>
      <artifactId>reliable-amqp-test</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.reliableamqp</groupId>
      <artifactId>orders-and-payments</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.reliableamqp</groupId>
      <artifactId>tests-support</artifactId>
      <version>${project.version}</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <configuration>
          <!-- Boot's logging set-up is not safe for applications that start side by side. -->
          <systemPropertyVariables>
            <org.springframework.boot.logging.LoggingSystem>none</org.springframework.boot.logging.LoggingSystem>
          </systemPropertyVariables>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
