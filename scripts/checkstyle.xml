<?xml version="1.0"?>
<!DOCTYPE module PUBLIC "-//Checkstyle//DTD Checkstyle Configuration 1.3//EN" "https://checkstyle.org/dtds/configuration_1_3.dtd">
<module name="Checker">
  <module name="FileTabCharacter"/>
  <module name="NewlineAtEndOfFile"/>
  <module name="LineLength"><property name="max" value="140"/></module>
  <module name="TreeWalker">
    <module name="AvoidStarImport"/>
    <module name="UnusedImports"/>
    <module name="EmptyCatchBlock"/>
    <module name="NeedBraces"/>
    <module name="Indentation"/>
    <module name="WhitespaceAround"/>
    <module name="MethodName"/>
    <module name="LocalVariableName"/>
    <module name="MissingOverride"/>
    <module name="StringLiteralEquality"/>
  </module>
</module>
