package io.reliableamqp;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.classes;
import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;

import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class ArchitectureTest {

    /** Each package may use only those before it. */
    static final List<String> PACKAGES = Stream.of(
                    "",
                    ".support",
                    ".broker",
                    ".publish",
                    ".convert",
                    ".send",
                    ".deadletter",
                    ".listen",
                    ".jdbc",
                    ".actuate",
                    ".autoconfigure")
            .map(name -> "io.reliableamqp" + name)
            .toList();

    static final JavaClasses LIBRARY = new ClassFileImporter()
            .withImportOption(new ImportOption.DoNotIncludeTests())
            .importPackages("io.reliableamqp");

    @Test
    void packagesDependOneWay() {
        classes().should().resideInAnyPackage(PACKAGES.toArray(String[]::new)).check(LIBRARY);
        for (int i = 1; i < PACKAGES.size(); i++) {
            noClasses()
                    .that()
                    .resideInAnyPackage(PACKAGES.subList(0, i).toArray(String[]::new))
                    .should()
                    .dependOnClassesThat()
                    .resideInAPackage(PACKAGES.get(i))
                    .check(LIBRARY);
        }
    }

    @Test
    void onlyTheWiringAndTheActuatorKnowSpringBoot() {
        noClasses()
                .that()
                .resideOutsideOfPackages("..autoconfigure", "..actuate")
                .should()
                .dependOnClassesThat()
                .resideInAPackage("org.springframework.boot..")
                .check(LIBRARY);
    }

    @Test
    void nothingUsesTheBootPackagesThatWereRenamed() {
        noClasses()
                .should()
                .dependOnClassesThat()
                .resideInAnyPackage("org.springframework.boot.amqp..", "org.springframework.boot.rabbitmq..")
                .check(LIBRARY);
    }
}
