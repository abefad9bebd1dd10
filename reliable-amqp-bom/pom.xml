<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>io.reliableamqp</groupId>
    <artifactId>reliable-amqp-parent</artifactId>
    <version>0.2.0</version>
  </parent>
  <artifactId>reliable-amqp-bom</artifactId>
  <packaging>pom</packaging>
  <description>One version for all of reliable-amqp</description>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>io.reliableamqp</groupId>
        <artifactId>reliable-amqp-starter</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.reliableamqp</groupId>
        <artifactId>reliable-rabbitmq-starter</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.reliableamqp</groupId>
        <artifactId>reliable-amqp-test</artifactId>
        <version>${project.version}</version>
      </dependency>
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
    </dependencies>
  </dependencyManagement>

  <build>
    <plugins>
      <plugin>
        <groupId>org.codehaus.mojo</groupId>
        <artifactId>flatten-maven-plugin</artifactId>
        <configuration>
          <updatePomFile>true</updatePomFile>
          <pomElements>
            <!-- Only the list above, without the parent's, which would choose the application's Boot. -->
            <dependencyManagement>keep</dependencyManagement>
          </pomElements>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
